description: DFPN at the paper's size, from COCO weights, on crops. The default on a GPU.
model: {kind: dfpn, size: m, neck: pafpn, scam: true, box_head: distribution, box_loss: giou_nwd}
start: https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_m.pth
input:
  kind: crops
  min_size_px: 512
  max_size_px: 640
  near_object: 0.8
  rare_class_power: 0.5
  zoom: [0.7, 1.4]
  flip: 0.5
colour: {brightness: 0.3, contrast: 0.3, saturation: 0.5, hue: 0.015}
batch: 16
batch_growth: auto
epochs: 50
optimiser: {kind: muon, rate: 0.0005, weight_decay: 0.05}
schedule: {kind: cosine, warmup_share: 0.05, final_share: 0.01}
level_supervision: {onset_epoch: 40, top: 2}
average_weights: true
validation: {every_epochs: 5, protocol: aerial, keep: best}
