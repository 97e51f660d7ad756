package main

import (
	"context"
	"strings"

	"github.com/apache/rocketmq-client-go/v2/admin"
)

type administrator struct {
	admin    admin.Admin
	namesrvs []string
}

func openAdmin(r request) (endpoint, error) {
	a, err := admin.NewAdmin(admin.WithResolver(r.resolver()))
	return administrator{a, strings.Split(r.Namesrv, ";")}, err
}

func (a administrator) perform(r request) (any, error) {
	ctx := context.Background()
	switch r.Op {
	case "create_topic":
		return nil, a.admin.CreateTopic(ctx,
			admin.WithTopicCreate(r.Topic),
			admin.WithBrokerAddrCreate(r.Broker),
			admin.WithReadQueueNums(r.Read),
			admin.WithWriteQueueNums(r.Write),
			admin.WithPerm(r.Perm))
	case "delete_topic":
		return nil, a.admin.DeleteTopic(ctx,
			admin.WithTopicDelete(r.Topic),
			admin.WithBrokerAddrDelete(r.Broker),
			admin.WithClusterName(r.Cluster),
			admin.WithNameSrvAddr(a.namesrvs))
	case "topics":
		topics, err := a.admin.FetchAllTopicList(ctx)
		if err != nil {
			return nil, err
		}
		return topics.TopicList, nil
	case "groups":
		groups, err := a.admin.GetAllSubscriptionGroup(ctx, r.Broker, timeout)
		if err != nil {
			return nil, err
		}
		return groups.SubscriptionGroupTable, nil
	}
	return nil, unknown(r.Op)
}

func (a administrator) close() error {
	return a.admin.Close()
}
