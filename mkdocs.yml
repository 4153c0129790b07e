site_name: intersubject
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - index.md
  - Using it:
      - tutorial.md
      - inputs.md
      - results.md
      - choosing.md
      - plots.md
      - isc.md
      - followups.md
      - brainiak.md
      - clusters.md
  - Evidence:
      - method.md
      - calibration.md
      - estimator.md
      - paper.md
      - rivals.md
      - speed.md
  - Reference:
      - api.md
      - architecture.md
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            docstring_options:
              warn_missing_types: false
