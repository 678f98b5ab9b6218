description: The smallest DFPN, from scratch. Learns in minutes on a CPU.
model:
  kind: dfpn
  size: p
  box_head: distribution  # It and the Wasserstein loss each help tiny boxes, and more so together.
  box_loss: giou_nwd
  objectness_target: iou
  box_voting: true
input:
  kind: crops
  min_size_px: 128  # In equal time, more and smaller crops learn more than fewer and larger.
  max_size_px: 384
  near_object: 0.8
  rare_class_power: 0.5
  zoom: [0.8, 1.25]
  flip: 0.5  # Only left to right. Many drone views are oblique, and turning them does harm.
colour: {brightness: 0.2, contrast: 0.2, saturation: 0.3, hue: 0.015}
batch: 24
batch_growth: auto
epochs: 40
# From scratch, Muon learns far faster than AdamW, and wants this much decay.
optimiser: {kind: muon, rate: 0.007, weight_decay: 0.2}
schedule: {kind: linear, warmup_share: 0.05, final_share: 0.01}
level_supervision: {onset_epoch: null, top: 2}
average_weights: true
validation: {every_epochs: 10, protocol: aerial, keep: best}
