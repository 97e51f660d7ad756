import com.alibaba.fastjson.JSONObject;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.exception.RemotingConnectException;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.SerializeType;

/** A producer, consumer or admin with connections of its own. */
abstract class Endpoint {
    static final int TIMEOUT_MS = 60_000;
    private static final int TIMER_MS = 500;
    private static final int CONNECT_ATTEMPTS = 20;
    private static final int NOTIFY_CONSUMER_IDS_CHANGED = 40;

    final JSONObject options;
    final AtomicInteger rebalanceNotices = new AtomicInteger();

    /** Sees requests in both directions. The client's own header setting is global to the JVM. */
    final RPCHook hook = new RPCHook() {
        @Override
        public void doBeforeRequest(String address, RemotingCommand request) {
            if (request.getCode() == NOTIFY_CONSUMER_IDS_CHANGED) {
                rebalanceNotices.incrementAndGet();
            } else if (options.getBooleanValue("binary")) {
                request.setSerializeTypeCurrentRPC(SerializeType.ROCKETMQ);
            }
            if (options.containsKey("accessKey")) {
                var credentials = new SessionCredentials(options.getString("accessKey"),
                    options.getString("secretKey"), options.getString("securityToken"));
                new AclClientRPCHook(credentials).doBeforeRequest(address, request);
            }
        }

        @Override
        public void doAfterResponse(String address, RemotingCommand request, RemotingCommand reply) {}
    };

    Endpoint(JSONObject options) {
        this.options = options;
    }

    abstract Object perform(String operation, JSONObject request) throws Exception;

    abstract void close() throws InterruptedException;

    /** Shortens the client's 30 s timers, and lengthens its timeouts for a busy machine. */
    final void configure(ClientConfig client) {
        // Without an address the client would look for its name servers on the internet.
        client.setNamesrvAddr(Objects.requireNonNull(options.getString("namesrv")));
        client.setClientIP("127.0.0.1");
        client.setInstanceName(options.getString("name"));
        client.setVipChannelEnabled(options.getBooleanValue("vip"));
        client.setPollNameServerInterval(TIMER_MS);
        client.setHeartbeatBrokerInterval(2 * TIMER_MS);
        client.setPersistConsumerOffsetInterval(TIMER_MS);
        client.setMqClientApiTimeout(timeoutMs());
    }

    final void configureSending(DefaultMQProducer producer) {
        configure(producer);
        producer.setSendMsgTimeout(timeoutMs());
        if (options.containsKey("retries")) {
            producer.setRetryTimesWhenSendFailed(options.getIntValue("retries"));
        }
    }

    private int timeoutMs() {
        return options.containsKey("timeout_ms") ? options.getIntValue("timeout_ms") : TIMEOUT_MS;
    }

    /**
     * Waits for a started client's first exchange with a name server. On a busy machine that can
     * outlast the fixed 3 s for which a send or a pull waits to look up its route.
     */
    static void awaitNameServer(ClientConfig client) throws Exception {
        var api = MQClientManager.getInstance().getOrCreateMQClientInstance(client).getMQClientAPIImpl();
        for (int attempt = 1; ; attempt++) {
            try {
                api.getBrokerClusterInfo(TIMEOUT_MS);
                return;
            } catch (RemotingConnectException failure) {
                if (attempt == CONNECT_ATTEMPTS) {
                    throw failure;
                }
                Thread.sleep(TIMER_MS);
            }
        }
    }

    final MessageSelector selector() {
        String sql = options.getString("sql");
        return sql == null ? MessageSelector.byTag(options.getString("tags")) : MessageSelector.bySql(sql);
    }

    static IllegalArgumentException unknown(String operation) {
        return new IllegalArgumentException("unknown operation " + operation);
    }

    static MessageQueue queue(JSONObject queue) {
        return new MessageQueue(
            queue.getString("topic"), queue.getString("broker"), queue.getIntValue("id"));
    }

    static JSONObject toJson(MessageQueue queue) {
        return new JSONObject()
            .fluentPut("topic", queue.getTopic())
            .fluentPut("broker", queue.getBrokerName())
            .fluentPut("id", queue.getQueueId());
    }

    static JSONObject toJson(MessageExt message) {
        var queue = new MessageQueue(message.getTopic(), message.getBrokerName(), message.getQueueId());
        return new JSONObject()
            .fluentPut("queue", toJson(queue))
            .fluentPut("offset", message.getQueueOffset())
            .fluentPut("id", message.getMsgId())
            .fluentPut("offset_id", message instanceof MessageClientExt own ? own.getOffsetMsgId() : "")
            .fluentPut("body", message.getBody())
            .fluentPut("flag", message.getFlag())
            .fluentPut("reconsume_times", message.getReconsumeTimes())
            .fluentPut("seen_ms", System.currentTimeMillis())
            .fluentPut("properties", new JSONObject().fluentPutAll(message.getProperties()));
    }
}
