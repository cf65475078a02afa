# @package _global_
# What all forecasts share. docs/reference/methods.md explains the settings.
defaults:
  - override /model: dyck_population
  - override /dataset: parentheses

method:
  task: parentheses
  kind: forecasts
  version: 1  # a method raises its own when a change to its code alters its results
  controls: []
  control_settings: {}
  extras: []
