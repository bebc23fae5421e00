description: The OTRL paper's Table 3 on Multi30k, after 4 epochs of likelihood training.
settings:
  pretrain.epochs: 4
  pretrain.lr_schedule: {0: 0.05, 0.1: 1}
  epochs: 1
  lr: 0.001
  validate_every: 114
  patience: null
# Each method has the better of two settings on the valid split, with seed 0. Its comment gives the other.
methods:
  Likelihood: {recipe: likelihood, lr: 0.0005}  # lr 0.001
  Scheduled sampling: {recipe: scheduled-sampling}  # own_words up to 0.1
  RAML: {recipe: raml}  # temperature 0.1
  MIXER: {recipe: mixer, forced: {0: 1, 1: 0.5}}  # forced down to 0
  SPG: {recipe: spg, own_words: 0.2}  # 0.5
  ERPO: {recipe: erpo, reward_words: {0: 0, 1: 0.06}}  # up to 0.24
  Seq2Seq-OT: {recipe: seq2seq-ot}  # soft_copy 0
  Self-critical: {recipe: scst, centred: true, lr: 0.0003}  # not centred, lr 0.001
  OTRL: {recipe: otrl}  # translation-otrl's weights
