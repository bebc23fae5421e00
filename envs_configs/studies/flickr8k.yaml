description: The OTRL paper's Table 2 and Figure 3 on Flickr8k, after 10 epochs of likelihood training.
also: [coco_bleu4, coco_rougeL]
settings: {recipe: captioning, pretrain.validate_every: 47, validate_every: 94, patience: null}
# Each method has the better of two rates on the valid split, with seed 0 and 2 epochs. Its comment gives the other.
methods:
  Likelihood:
    objectives: {likelihood: }
    lr: 0.0001  # 0.0003
  With OT:
    objectives: {likelihood: {weight: 0.9}, transport: {weight: 0.1}}
    lr: 0.0003  # 0.0001
  Self-critical:
    objectives: {self_critical: {centred: true}}
    lr: 0.0003  # 0.001
  OTRL:
    objectives: {transport: {weight: 0.1}, self_critical: {centred: true}}
    lr: 0.0003  # 0.001
