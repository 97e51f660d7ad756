package main

import (
	"context"
	"strings"
	"sync"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var states = map[string]primitive.LocalTransactionState{
	"commit":   primitive.CommitMessageState,
	"rollback": primitive.RollbackMessageState,
	"unknown":  primitive.UnknowState,
}

// transactor is a producer of transactions, whose verdicts each message lists; see clients.py.
type transactor struct {
	producer rocketmq.TransactionProducer

	lock   sync.Mutex
	checks []object
	turns  map[string]int
}

func openTransactor(r request) (_ endpoint, err error) {
	t := &transactor{turns: map[string]int{}}
	t.producer, err = rocketmq.NewTransactionProducer(t, r.producerOptions()...)
	if err != nil {
		return nil, err
	}
	return r.start(t, t.producer)
}

func (t *transactor) close() error {
	return t.producer.Shutdown()
}

func (t *transactor) perform(r request) (any, error) {
	switch r.Op {
	case "send":
		return t.send(r.messages())
	case "checks":
		t.lock.Lock()
		defer t.lock.Unlock()
		return append([]object{}, t.checks...), nil
	}
	return nil, unknown(r.Op)
}

func (t *transactor) send(messages []*primitive.Message) (results []object, err error) {
	for _, message := range messages {
		sent, err := t.producer.SendMessageInTransaction(context.Background(), message)
		if err != nil {
			return nil, err
		}
		results = append(results, describeSent(sent.SendResult))
	}
	return results, nil
}

func (t *transactor) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	return verdict(m, 0)
}

func (t *transactor) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	t.lock.Lock()
	defer t.lock.Unlock()
	m.Queue.Topic = m.Topic // The client fills that in only for a pull.
	t.checks = append(t.checks, describe([]*primitive.MessageExt{m})...)
	t.turns[m.MsgId]++
	return verdict(&m.Message, t.turns[m.MsgId])
}

func verdict(m *primitive.Message, turn int) primitive.LocalTransactionState {
	verdicts := strings.Fields(m.GetProperty("verdicts"))
	if turn >= len(verdicts) {
		return primitive.UnknowState
	}
	return states[verdicts[turn]]
}
