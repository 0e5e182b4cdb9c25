- writes:
    - call: one.image.allocate
      params: [<TEMPLATE><NAME>data</NAME><TYPE>DATABLOCK</TYPE><PULUMI_VIRT_CREATING>9801600541b5e56f</PULUMI_VIRT_CREATING><PULUMI_VIRT_RUN>c2da22a6eb978310</PULUMI_VIRT_RUN><PERSISTENT>YES</PERSISTENT><SIZE>1024</SIZE><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>, 1]
    - call: one.image.update
      params: [1, <TEMPLATE><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>, 0]
  generated:
    image 1: "946684800"
    key: 49f86ca4ddd67650
  id: "1"
  inputs: {datastore: default, name: data, size: 1G}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"49f86ca4ddd67650"},"born":"946684800","image":1,"size":1073741824,"datastoreId":1,"datastore":"default","name":"data"}}'}, datastore: default, imageId: 1, name: data, size: 1G}
- writes:
    - call: one.image.clone
      params: [1, pulumi-virt-moving-1, 100]
  generated:
    image 1: "946684800"
    image 2: "946684920"
    key: 49f86ca4ddd67650
  id: "1"
  inputs: {datastore: default, name: data, size: 1G}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"49f86ca4ddd67650"},"born":"946684800","image":1,"size":1073741824,"datastoreId":1,"datastore":"default","name":"data","unfinished":true}}'}, datastore: fast, imageId: 1, name: data, size: 1G}
  failed: true
