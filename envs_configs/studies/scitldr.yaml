description: The variants of the OTRL paper's Table 1, on SciTLDR.
seeds: 1
also: [rouge1, rouge2, length]
settings:
  recipe: bottom-up
  pretrain.decoding: {beam: 1, no_repeat: 2, no_unknown: true}
  decoding: {beam: 4, length_penalty: 1, no_repeat: 2, no_unknown: true}
  epochs: 3
  validate_every: null
methods:
  Pointer-generator:
  With a coverage penalty: {coverage_penalty: 5}
  Bottom-up: {coverage_penalty: 5, select: 0.15}
  With OT:
    objectives: &ot {likelihood: {weight: 0.9}, transport: {weight: 0.1}}
  With the penalty and OT: {coverage_penalty: 5, objectives: *ot}
  With the penalty and OTRL:
    coverage_penalty: 5
    objectives:
      likelihood: {weight: {0: 0.9, 1: 0.7}}
      transport: {weight: 0.1}
      self_critical: {weight: {0: 0, 1: 0.2}}
