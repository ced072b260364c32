// Not the package's main file. Node 20.19 cannot `require` an ES module that a pending `import` has loaded, so an
// app would fail to start if we and a CommonJS library, such as Apollo Server, both used that file.
export { LRUCache } from 'lru-cache/raw'
