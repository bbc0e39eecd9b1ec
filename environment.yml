name: callmap
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - hdbscan
  - ipywidgets
  - jupyterlab
  - librosa
  - networkx
  - plotly
  - pygraphviz
  - pysoundfile
  - scikit-learn
  - seaborn
  - voila
  # The project brings the rest. umap-learn comes this way so that conda and pip users run the same UMAP.
  - pip:
      - -e .
