site_name: glassbench
strict: true
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      include_source: true
      cache: false
markdown_extensions:
  - toc:
      permalink: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.ipynb
  - choosing.md
  - Your work: [running.md, gpu.md, own.md, language-models.md, extending.md, sweeps.md, wandb.md]
  - Reading results: [reports.md, pages.md, paper.md, format.md]
  - The families: [concepts.md, attribution.md, sources.md, causal.md, translation.md, forecast.md]
  - Measurements: [results.md, performance.md]
  - Reference:
      - glossary.md
      - models.md
      - data.md
      - reference/catalogue.md
      - reference/methods.md
      - reference/metrics.md
      - reference/settings.md
      - reference/api.md
  - contributing.md
