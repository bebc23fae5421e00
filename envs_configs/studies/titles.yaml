description: The OTRL paper's Table 4, on abstracts and their titles. Give data=FOLDER.
seeds: 1
also: [rouge1, rouge2]
settings:
  base: summarization
  data: acl_titles
  columns: {prompt: abstract, references: title}
  pretrain.epochs: 4
  pretrain.lr_schedule: {0: 0.05, 0.1: 1}
  epochs: 0.5
  lr: 0.001
  validate_every: 97
  patience: null
# Each method has the settings that it has in the study multi30k.
methods:
  Likelihood: {recipe: likelihood, lr: 0.0005}
  Scheduled sampling: {recipe: scheduled-sampling}
  RAML: {recipe: raml}
  MIXER: {recipe: mixer, forced: {0: 1, 1: 0.5}}
  SPG: {recipe: spg, own_words: 0.2}
  ERPO: {recipe: erpo, reward_words: {0: 0, 1: 0.06}}
  Seq2Seq-OT: {recipe: seq2seq-ot}
  OTRL: {recipe: otrl}
