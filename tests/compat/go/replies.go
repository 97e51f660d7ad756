package main

import (
	"context"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func (s sender) request(r request) (any, error) {
	reply, err := s.producer.Request(context.Background(), timeout, primitive.NewMessage(r.Topic, r.Body))
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

func (s sender) reply(r request) (any, error) {
	var asked primitive.MessageExt
	asked.WithProperties(r.Properties)
	reply, err := consumer.CreateReplyMessage(&asked, nil)
	if err != nil {
		return nil, err
	}
	reply.Body = r.Body // CreateReplyMessage takes its second argument for properties.
	result, err := s.producer.SendSync(context.Background(), reply)
	if err != nil {
		return nil, err
	}
	return sendStatuses[result.Status], nil
}
