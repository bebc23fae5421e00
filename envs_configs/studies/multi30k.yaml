description: The OTRL paper's Table 3 on Multi30k, after 4 epochs of likelihood training.
settings:
  pretrain.epochs: 4
  pretrain.lr_schedule: {0: 0.05, 0.1: 1}
  epochs: 1
  lr: 0.001
  validate_every: 114
  patience: null
methods:
  Likelihood: {recipe: likelihood}
  Scheduled sampling: {recipe: scheduled-sampling}
  RAML: {recipe: raml}
  MIXER: {recipe: mixer}
  SPG: {recipe: spg}
  ERPO: {recipe: erpo}
  Seq2Seq-OT: {recipe: seq2seq-ot}
  Self-critical: {recipe: scst}
  OTRL: {recipe: otrl}
