# Binder ignores the top-level environment.yml when this folder exists. A test keeps the two equal.
name: callmap
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  # Every library comes as a wheel, in the version that uv installs.
  - pip:
      - --prefer-binary
      - -c ../constraints.txt
      - -e ..
