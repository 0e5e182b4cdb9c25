- writes:
    - call: one.image.allocate
      params: [<TEMPLATE><NAME>data</NAME><TYPE>DATABLOCK</TYPE><PULUMI_VIRT_CREATING>9801600541b5e56f</PULUMI_VIRT_CREATING><PULUMI_VIRT_RUN>7a66c47a35552872</PULUMI_VIRT_RUN><PERSISTENT>YES</PERSISTENT><SIZE>1024</SIZE><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>, 1]
    - call: one.image.update
      params: [1, <TEMPLATE><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>, 0]
  generated:
    image 1: "946684800"
    key: b974ac8aa040cef1
  id: "1"
  inputs: {datastore: default, name: data, size: 1G}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"b974ac8aa040cef1"},"born":"946684800","image":1,"size":1073741824,"datastoreId":1,"datastore":"default","name":"data"}}'}, datastore: default, imageId: 1, name: data, size: 1G}
- writes:
    - call: one.image.clone
      params: [1, pulumi-virt-moving-1, 100]
    - call: one.image.enable
      params: [1, false]
    - call: one.image.update
      params: [2, '<TEMPLATE><PULUMI_VIRT_DISK>1:2</PULUMI_VIRT_DISK></TEMPLATE>', 1]
    - call: one.image.delete
      params: [1]
    - call: one.image.rename
      params: [2, data]
  generated:
    image 2: "946684920"
    key: b974ac8aa040cef1
  id: "1"
  inputs: {datastore: fast, name: data, size: 1G}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"b974ac8aa040cef1"},"born":"946684920","image":2,"size":1073741824,"datastoreId":100,"datastore":"fast","name":"data","downloaded":true}}'}, datastore: fast, imageId: 2, name: data, size: 1G}
