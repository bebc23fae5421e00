description: Finish a sentence with real words, at a natural length, without repeating yourself.
data: openings
vocabulary: wikitext2
max_length: 40
stop_words: [".", "!", "?"]
reward:
  - {name: validity}
  - {name: length, min: 20, max: 32, weight: 2}
  - {name: repetition, weight: 0.1}
