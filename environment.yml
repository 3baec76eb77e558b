# From this folder: conda env create -f environment.yml
name: sedal
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pytorch-cpu>=2.11
  - pip
  - pip:
      - -e .[test]
