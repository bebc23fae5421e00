description: Teach the built-in prior to write real words, by self-critical training.
env: textgym/SentenceCompletion-v0
policy: wikitext2
objectives: {self_critical: }
updates: 500
