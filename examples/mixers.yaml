# A mixer of your own beside QMIX, over three seeds. Run it from the folder above this one.
base:
  algo: qmix
  env: games/two_step
  steps: 5000
grid:
  mixer: [qmix, examples/my_mixer.py:WeightedSum]
seeds: [1, 2, 3]
