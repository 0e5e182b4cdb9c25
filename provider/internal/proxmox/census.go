package proxmox

import "sync"

// census counts the work under way, by key.
type census struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *census) join(key string) (leave func()) {
	c.add(key, 1)
	return func() { c.add(key, -1) }
}

func (c *census) count(key string) int { return c.add(key, 0) }

func (c *census) add(key string, n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[key] += n
	return c.counts[key]
}
