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
  - Your model: [own.md, language-models.md, audit.md, sources.md, reports.md, extending.md]
  - Running: [running.md, sweeps.md, gpu.md]
  - The benchmarks: [concepts.md, attribution.md, discovery.md, causal.md, translation.md, forecast.md]
  - Measurements: [results.md, performance.md]
  - Reference:
      - models.md
      - data.md
      - format.md
      - reference/catalogue.md
      - reference/methods.md
      - reference/metrics.md
      - reference/settings.md
      - reference/api.md
  - contributing.md
