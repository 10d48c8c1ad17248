# conda env create -f environment.yml && conda activate netbandits && make reproduce
# Python and make come from conda-forge. The main packages are named below, with JupyterLab as
# Jupyter; requirements.lock pins them, and all the rest, to the versions that .venv gets.
name: netbandits
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - make
  - pip
  - pip:
      - -r requirements.lock
      - jupyterlab
      - nbval
      - networkx
      - numba
      - numpy
      - pandas
      - papermill
      - pytest
      - scikit-learn
      - scipy
      - seaborn
      - -e .
