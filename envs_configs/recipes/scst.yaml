description: After pretraining, self-critical training alone.
base: translation-otrl
objectives:
  self_critical:
