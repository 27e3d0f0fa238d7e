site_name: sepcore
site_description: Sigmoid networks written down from a partition, with proven error, at close to memory speed

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Home: index.md
  - Guides:
      - tutorial.md
      - receiver.md
      - qubits.md
      - lab.md
  - Using it:
      - arrays.md
      - guarantees.md
      - fitting.md
      - levels.md
      - tracking.md
      - calibration.md
      - mixtures.md
      - soft-decisions.md
      - command-line.md
      - files.md
      - plots.md
      - exports.md
      - firmware.md
      - dask.md
  - Background:
      - mathematics.md
      - reproduce.md
      - performance.md
      - fitting-benchmarks.md
  - Reference:
      - api.md
      - model-files.md
      - architecture.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
