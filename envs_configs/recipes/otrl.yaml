description: After pretraining, OTRL with the paper's annealed weights.
base: translation-otrl
objectives:
  likelihood: {weight: {0: 0.9, 1: 0.7}}
  transport: {weight: 0.1}
  self_critical: {weight: {0: 0, 1: 0.2}}
