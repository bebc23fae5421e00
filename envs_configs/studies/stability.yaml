description: The OTRL paper's Figure 2, 18 epochs from new weights on few titles. Give data=FOLDER.
seeds: 1
settings:
  recipe: summarization
  data: acl_titles_tenth
  columns: {prompt: abstract, references: title}
  max_prompt_length: 60
  max_length: 24
  vocab_size: 3000
  width: 128
  encoder_width: 64
  pretrain: null
  epochs: 18
  lr: 0.003
  lr_schedule: {0: 0.05, 0.02: 1}
  decoding: {beam: 1, no_repeat: 2, no_unknown: true}
  select_by: rouge1
  validate_every: null
  patience: null
# As in the paper, the reward joins in after the seventh epoch.
methods:
  Likelihood:
    objectives: {likelihood: }
  With OT:
    objectives: {likelihood: {weight: 0.9}, transport: {weight: 0.1}}
  ERPO:
    objectives: {erpo: {reward_words: {0.39: 0, 1: 0.06}}}
  OTRL:
    objectives:
      likelihood: {weight: {0.39: 0.9, 1: 0.7}}
      transport: {weight: 0.1}
      self_critical: {weight: {0.39: 0, 1: 0.2}}
