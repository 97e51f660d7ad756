import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** The Java side of bench/clients. client_load.c describes the arguments and the input. */
public class ClientLoad implements SendCallback {
    private final String namesrv;
    private final byte[] body;
    private final int inFlight;
    private final int batchCount;
    private final Semaphore room;
    private final DefaultMQProducer producer = new DefaultMQProducer("load");
    private DefaultMQPushConsumer pusher;
    private DefaultLitePullConsumer poller;
    private final AtomicLong bytes = new AtomicLong();

    private final AtomicLong taken = new AtomicLong();
    private final AtomicLong consumed = new AtomicLong();
    private volatile long allowed;
    private final Semaphore allConsumed = new Semaphore(0);

    ClientLoad(String[] arguments) throws Exception {
        namesrv = arguments[0];
        body = new byte[Integer.parseInt(arguments[1])];
        inFlight = Integer.parseInt(arguments[2]);
        batchCount = Integer.parseInt(arguments[3]);
        room = new Semaphore(inFlight);
        producer.setNamesrvAddr(namesrv);
        producer.setSendMsgTimeout(60_000);
        producer.start();
    }

    public static void main(String[] arguments) {
        try {
            ClientLoad load = new ClientLoad(arguments);
            for (Scanner input = new Scanner(System.in); input.hasNext(); ) {
                String verb = input.next();
                load.bytes.set(0);
                load.obey(verb, input.next(), input.next());
                System.out.println(load.bytes.get());
            }
        } catch (Exception failure) {
            die(failure);
        }
        Runtime.getRuntime().halt(0);
    }

    private static void die(Throwable failure) {
        failure.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    private void obey(String verb, String topic, String argument) throws Exception {
        switch (verb) {
            case "sync" -> sendSync(topic, Long.parseLong(argument));
            case "async" -> sendAsync(topic, Long.parseLong(argument));
            case "batch" -> sendBatches(topic, Long.parseLong(argument));
            case "push" -> startPusher(topic, argument);
            case "poll" -> startPoller(topic, argument);
            case "consume" -> consume(Long.parseLong(argument));
            default -> close();
        }
    }

    private void count(SendResult result, int messages) {
        if (result.getSendStatus() == SendStatus.SEND_OK) {
            bytes.addAndGet((long) body.length * messages);
        }
    }

    private void sendSync(String topic, long count) throws Exception {
        for (long sent = 0; sent < count; sent++) {
            count(producer.send(new Message(topic, "tag", body)), 1);
        }
    }

    private void sendAsync(String topic, long count) throws Exception {
        for (long sent = 0; sent < count; sent++) {
            room.acquire();
            producer.send(new Message(topic, "tag", body), this);
        }
        room.acquire(inFlight);
        room.release(inFlight);
    }

    @Override
    public void onSuccess(SendResult result) {
        count(result, 1);
        room.release();
    }

    @Override
    public void onException(Throwable failure) {
        die(failure);
    }

    private void sendBatches(String topic, long count) throws Exception {
        for (long sent = 0; sent < count; sent += batchCount) {
            List<Message> batch = new ArrayList<>(batchCount);
            for (int i = 0; i < batchCount; i++) {
                batch.add(new Message(topic, "tag", body));
            }
            count(producer.send(batch), batchCount);
        }
    }

    private void startPusher(String topic, String group) throws Exception {
        taken.set(0);
        consumed.set(0);
        allowed = 0;
        pusher = new DefaultMQPushConsumer(group);
        pusher.setNamesrvAddr(namesrv);
        pusher.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        pusher.setAwaitTerminationMillisWhenShutdown(10_000);
        pusher.subscribe(topic, "*");
        pusher.registerMessageListener(
                (MessageListenerConcurrently) (messages, context) -> takeTurn(messages.get(0)));
        pusher.start();
    }

    private ConsumeConcurrentlyStatus takeTurn(MessageExt message) {
        long turn = taken.incrementAndGet();
        if (turn > allowed) {
            awaitTurn(turn);
        }
        bytes.addAndGet(message.getBody().length);
        if (consumed.incrementAndGet() == allowed) {
            allConsumed.release();
        }
        return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    }

    private synchronized void awaitTurn(long turn) {
        try {
            while (turn > allowed) {
                wait();
            }
        } catch (InterruptedException failure) {
            die(failure);
        }
    }

    private synchronized void allow(long count) {
        allowed += count;
        notifyAll();
    }

    private void startPoller(String topic, String group) throws Exception {
        poller = new DefaultLitePullConsumer(group);
        poller.setNamesrvAddr(namesrv);
        poller.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        poller.setPullBatchSize(32);
        poller.subscribe(topic, "*");
        poller.start();
    }

    private void consume(long count) throws Exception {
        if (pusher != null) {
            allow(count);
            allConsumed.acquire();
            return;
        }
        while (count > 0) {
            for (MessageExt message : poller.poll()) {
                if (count-- > 0) {
                    bytes.addAndGet(message.getBody().length);
                }
            }
        }
    }

    private void close() {
        if (pusher != null) {
            allow(Integer.MAX_VALUE);
            pusher.shutdown();
            pusher = null;
        } else {
            poller.shutdown();
        }
    }
}
