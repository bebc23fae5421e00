"""From actions to the text and the words that rewards judge, and back."""
