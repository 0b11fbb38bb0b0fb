site_name: Tuner
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            docstring_style: numpy
            docstring_options:
              warn_unknown_params: false  # The keywords of `tune` come from a dataclass.
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - Getting started: index.md
  - Using Tuner:
      - best-model.md
      - spaces.md
      - options.md
      - strategies.md
      - limits.md
      - tracking.md
      - trust.md
      - splitting.md
      - results.md
      - shipping.md
      - resuming.md
      - backends.md
      - scikit-learn.md
      - sharing.md
      - performance.md
  - Extending Tuner:
      - tutorial.md
      - hooks.md
      - architecture.md
  - api.md
