description: An example of a detector of your own.
model: {kind: centres}
input: {kind: crops, min_size_px: 96, max_size_px: 256}
batch: 8
epochs: 10
optimiser: {rate: 0.01, weight_decay: 0.05}
