description: After pretraining, MIXER.
base: translation-otrl
objectives:
  mixer:
