description: The DMFFPN paper's VisDrone experiment.
model:
  kind: dmffpn
  backbone: resnet101
  pyramid_width: 256
  dense_levels: [2, 3]
  fusion: concat
  anchor_sizes_px: [16, 32, 64, 128, 256]
  sampled_anchors: 256
  train_proposals: 2000
  test_proposals: 2000
  sampled_regions: 512
  head_width: 1024
  box_loss: smooth_l1
start: timm/resnet101.tv_in1k
freeze_backbone_norm: true
input: {kind: short_side, size_px: 800, flip: 0.5}
batch: 1
# An epoch is 5,000 steps, so the rate drops after 70,000.
epochs: 17
steps: 85000
optimiser: {kind: sgd, rate: 0.00125, momentum: 0.9, weight_decay: 0.0001}
schedule: {kind: step, drop_epochs: [14], factor: 0.1}
average_weights: false
validation: {every_epochs: 1, protocol: visdrone, keep: last}
detection: {min_score: 0.001, nms_iou: 0.5, max_detections: 500}
