description: Finish a sentence so that it is positive.
data: openings
vocabulary: wikitext2
max_length: 40
stop_words: [".", "!", "?"]
reward: sentiment
