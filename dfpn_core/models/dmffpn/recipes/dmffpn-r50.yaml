description: DMFFPN on ResNet-50, from ImageNet weights, on crops. For a GPU.
model:
  kind: dmffpn
  backbone: resnet50
  pyramid_width: 256
  dense_levels: [2, 3]
  fusion: concat
  anchor_assignment: distance
  train_proposals: 1000
  test_proposals: 1000
  test_proposals_a_megapixel: 2000
  sampled_regions: 256
  head_width: 1024
  box_loss: giou
start: timm/resnet50.a1_in1k
input:
  kind: crops
  min_size_px: 512
  max_size_px: 640
  near_object: 0.8
  rare_class_power: 0.5
  zoom: [0.7, 1.4]
  flip: 0.5
colour: {brightness: 0.3, contrast: 0.3, saturation: 0.5, hue: 0.015}
batch: 8
batch_growth: auto
epochs: 24
# From ImageNet weights too, Muon learns more in a step. Only on a CPU does it cost much time.
optimiser: {kind: muon, rate: 0.0002, weight_decay: 0.05}
schedule: {kind: cosine, warmup_share: 0.05, final_share: 0.01}
average_weights: true
validation: {every_epochs: 3, protocol: aerial, keep: best}
detection: {min_score: 0.001, nms_iou: 0.5}
