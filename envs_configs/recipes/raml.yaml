description: After pretraining, reward-augmented maximum likelihood.
base: translation
objectives:
  raml:
