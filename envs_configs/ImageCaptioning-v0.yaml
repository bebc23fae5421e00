description: Describe a photo, given a grid of its features.
data: flickr8k
encoder: facebook/dinov2-small
lowercase: true
min_count: 5
max_prompt_length: 1
max_length: 30
reward: cider
