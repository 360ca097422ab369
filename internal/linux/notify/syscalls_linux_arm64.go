package notify

// This architecture has only the *at family.
var olderShapes map[uint32]shape
