description: The DFPN paper's UAVDT experiment, with level supervision in the last period.
model: {kind: dfpn, size: m, neck: pafpn, scam: true, box_loss: iou_squared}
start: https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_m.pth
input: {kind: letterbox, size_px: 640, zoom: [0.25, 2], aspect_jitter: 0.3, flip: 0.5}
ignore_regions: false
colour: {space: hsv, brightness: 0.4, saturation: 0.7, hue: 0.1}
batch: 4
epochs: 80
optimiser: {kind: adam, rate: 0.0001, weight_decay: 0.0005, decay_biases_and_norms: true}
schedule: {kind: periodic, period_epochs: 40, decay: 0.92}
level_supervision: {onset_epoch: 40, top: 2}
average_weights: false
validation: {every_epochs: 10, protocol: coco, keep: last}
detection: {min_score: 0.001, nms_iou: 0.65}
