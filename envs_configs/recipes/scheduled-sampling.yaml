description: After pretraining, scheduled sampling.
base: translation-otrl
objectives:
  scheduled_sampling:
