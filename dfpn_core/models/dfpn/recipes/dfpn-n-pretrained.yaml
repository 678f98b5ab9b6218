description: dfpn-n with a MobileNetV4 backbone that ImageNet has trained. For a CPU.
model:
  kind: dfpn
  size: p
  backbone: mobilenetv4_conv_small
  box_head: distribution
  box_loss: giou_nwd
  objectness_target: iou
  box_voting: true
start: timm/mobilenetv4_conv_small.e2400_r224_in1k
input:
  kind: crops
  min_size_px: 128
  max_size_px: 384
  near_object: 0.8
  rare_class_power: 0.5
  zoom: [0.8, 1.25]
  flip: 0.5
colour: {brightness: 0.2, contrast: 0.2, saturation: 0.3, hue: 0.015}
batch: 24
batch_growth: auto
epochs: 40
optimiser: {kind: muon, rate: 0.004, weight_decay: 0.2}
schedule: {kind: linear, warmup_share: 0.05, final_share: 0.01}
level_supervision: {onset_epoch: null, top: 2}
average_weights: true
validation: {every_epochs: 10, protocol: aerial, keep: best}
