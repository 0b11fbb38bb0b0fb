site_name: Tuner
theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]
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
  - Overview: index.md
  - Guide:
      - guide/first-search.md
      - guide/large-data.md
      - guide/best-model.md
      - guide/groups-and-time.md
      - guide/shipping.md
      - guide/cluster.md
      - guide/other-tuners.md
      - guide/strategies.md
      - guide/sampler-package.md
      - guide/model-adapter.md
      - guide/feature.md
  - Reference:
      - reference/options.md
      - reference/spaces.md
      - reference/splitting.md
      - reference/scores.md
      - reference/models.md
      - reference/limits.md
      - reference/strategies.md
      - reference/results.md
      - reference/resuming.md
      - reference/backends.md
      - reference/sharing.md
      - reference/scikit-learn.md
      - reference/tracking.md
      - reference/hooks.md
      - reference/api.md
  - performance.md
  - architecture.md
