description: A narrow DMFFPN on ResNet-18, from ImageNet weights. Learns in minutes on a CPU.
model:
  kind: dmffpn
  backbone: resnet18
  pyramid_width: 64
  dense_levels: [2, 3]
  fusion: concat
  anchor_assignment: distance
  sampled_anchors: 128
  train_proposals: 100
  test_proposals: 100
  test_proposals_a_megapixel: 1000
  sampled_regions: 48
  pooled_size: 5
  head_width: 256
  box_loss: giou
start: timm/resnet18.a1_in1k
input:
  kind: crops
  min_size_px: 160
  max_size_px: 384
  near_object: 0.8
  rare_class_power: 0.5
  zoom: [0.7, 1.4]
  flip: 0.5
colour: {brightness: 0.2, contrast: 0.2, saturation: 0.3, hue: 0.015}
batch: 8
batch_growth: auto
epochs: 6
optimiser: {kind: adamw, rate: 0.001, weight_decay: 0.05}
schedule: {kind: cosine, warmup_share: 0.05, final_share: 0.01}
average_weights: true
validation: {every_epochs: 2, protocol: aerial, keep: best}
detection: {min_score: 0.001, nms_iou: 0.5}
