description: After pretraining, self-critical training alone.
base: translation
objectives:
  self_critical:
