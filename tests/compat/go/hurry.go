package main

import (
	"reflect"
	"sync"
	"time"
)

// chores are what the client does every 20 or 30 seconds. It has no setting for that.
type chores interface {
	UpdateTopicRouteInfo()
	SendHeartbeatToAllBrokerWithLock()
	RebalanceImmediately()
}

type hurried struct {
	endpoint
	closed chan struct{}
	busy   sync.WaitGroup
}

// start starts a producer or consumer. If hurried, it does its chores as often as the Java driver's.
func (r request) start(opened endpoint, owner interface{ Start() error }) (endpoint, error) {
	if err := owner.Start(); err != nil || !r.Hurried {
		return opened, err
	}
	client := choresOf(reflect.ValueOf(owner))
	h := &hurried{endpoint: opened, closed: make(chan struct{})}
	h.busy.Add(3)
	go h.every(500*time.Millisecond, client.UpdateTopicRouteInfo)
	go h.every(time.Second, client.SendHeartbeatToAllBrokerWithLock)
	go h.every(2*time.Second, client.RebalanceImmediately)
	return h, nil
}

func choresOf(owner reflect.Value) chores {
	if inner := owner.Elem().FieldByName("producer"); inner.IsValid() {
		return choresOf(inner)
	}
	private := owner.Elem().FieldByName("client")
	return reflect.NewAt(private.Type(), private.Addr().UnsafePointer()).Elem().Interface().(chores)
}

func (h *hurried) every(interval time.Duration, chore func()) {
	defer h.busy.Done()
	for {
		select {
		case <-h.closed:
			return
		case <-time.After(interval):
			chore()
		}
	}
}

func (h *hurried) close() error {
	close(h.closed)
	h.busy.Wait() // A rebalance during the shutdown would close a channel twice.
	return h.endpoint.close()
}
