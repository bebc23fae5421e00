description: After pretraining, scheduled sampling.
base: translation
objectives:
  scheduled_sampling:
