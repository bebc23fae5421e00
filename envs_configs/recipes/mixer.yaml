description: After pretraining, MIXER.
base: translation
objectives:
  mixer:
