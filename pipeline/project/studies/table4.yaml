# DOAN's Table 4. Each row sets the components that it has. `paper` is the published Rank-1 / mAP, and rows 1 and 8
# also have those of Tables 1 to 3. The paper does not say which rows paste occluders: here, those with OAL or OAR do.
preset: doan-occluded-duke
rows:
  "1":
    title: baseline
    set: [train.model.pixel_classifier=false, train.model.recovery=false,
          train.augment.occlude=0, train.augment.crowd=0,
          train.augment.crowd_behind=0]
    paper: {Occluded-Duke: 65.6 / 52.8, Occluded-REID: 82.5 / 77.9, Market-1501: 94.6 / 86.2, DukeMTMC-reID: 88.2 / 74.7,
            Partial-REID: 77.7 / -, Partial-iLIDS: 76.5 / -}
  "2":
    title: PC
    set: [train.model.pixel_classifier=true, train.model.recovery=false,
          train.model.channel_attention=false, train.model.spatial_attention=false,
          train.augment.occlude=0, train.augment.crowd=0,
          train.augment.crowd_behind=0, train.augment.aware_labels=false]
    paper: {Occluded-Duke: 72.7 / 59.1}
  "3":
    title: PC + OAL
    set: [train.model.pixel_classifier=true, train.model.recovery=false,
          train.model.channel_attention=false, train.model.spatial_attention=false]
    paper: {Occluded-Duke: 74.3 / 62.3}
  "4":
    title: PC + OAL + PCSA
    set: [train.model.pixel_classifier=true, train.model.recovery=false,
          train.model.channel_attention=true, train.model.spatial_attention=true]
    paper: {Occluded-Duke: 74.8 / 63.4}
  "5":
    title: PC + OAL + PCA
    set: [train.model.pixel_classifier=true, train.model.recovery=false,
          train.model.channel_attention=true, train.model.spatial_attention=false]
    paper: {Occluded-Duke: 74.6 / 62.6}
  "6":
    title: PC + OAL + SA
    set: [train.model.pixel_classifier=true, train.model.recovery=false,
          train.model.channel_attention=false, train.model.spatial_attention=true]
    paper: {Occluded-Duke: 74.4 / 62.0}
  "7":
    title: OAR
    set: [train.model.pixel_classifier=false, train.model.recovery=true]
    paper: {Occluded-Duke: 66.7 / 54.4}
  "8":
    title: DOAN
    set: [train.model.pixel_classifier=true, train.model.recovery=true,
          train.model.channel_attention=true, train.model.spatial_attention=true]
    paper: {Occluded-Duke: 76.8 / 64.6, Occluded-REID: 84.9 / 78.8, Market-1501: 95.7 / 89.9, DukeMTMC-reID: 91.6 / 83.0,
            Partial-REID: 85.7 / -, Partial-iLIDS: 78.2 / -}
