import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/**
 * Usage: Producers NAMESRV TOPIC COUNT DEADLINE_SECONDS
 *
 * <p>Producers with the default settings, started at even steps over one period of their route
 * refresh. Prints "sending" once all are, and then the time at which each reaches another master.
 */
public final class Producers {
    private static final int PAUSE_MS = 50;
    private static final int ADDRESS_DIGITS = 16;
    private static final int FIRST_ATTEMPTS = 10;

    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1); // The client's threads would keep it running.
        });
        String topic = arguments[1];
        int count = Integer.parseInt(arguments[2]);
        var resumed = new CountDownLatch(count);
        long first = 0;
        for (int i = 0; i < count; i++) {
            var producer = new DefaultMQProducer("producers-" + i);
            producer.setNamesrvAddr(arguments[0]);
            producer.setInstanceName("producer-" + i);
            long due = first + (long) i * producer.getPollNameServerInterval() / count;
            Thread.sleep(Math.max(due - System.currentTimeMillis(), 0));
            producer.start();
            first = i == 0 ? System.currentTimeMillis() : first;
            String master = findMaster(producer, topic);
            new Thread(() -> {
                for (String acked = master; acked == null || acked.equals(master); ) {
                    acked = send(producer, topic);
                }
                System.out.println(System.currentTimeMillis());
                resumed.countDown();
            }).start();
        }
        System.out.println("sending");
        resumed.await(Long.parseLong(arguments[3]), TimeUnit.SECONDS);
        Runtime.getRuntime().halt(0);
    }

    /** A cold JVM can miss the client's time-out. */
    private static String findMaster(DefaultMQProducer producer, String topic) {
        for (int attempt = 0; attempt < FIRST_ATTEMPTS; attempt++) {
            String master = send(producer, topic);
            if (master != null) {
                return master;
            }
        }
        throw new IllegalStateException("no broker acknowledges a send to " + topic);
    }

    /** Returns the address of the broker that acknowledged it, or null. */
    private static String send(DefaultMQProducer producer, String topic) {
        try {
            Thread.sleep(PAUSE_MS);
            SendResult result = producer.send(new Message(topic, new byte[] {1}));
            return result.getSendStatus() == SendStatus.SEND_OK
                ? result.getOffsetMsgId().substring(0, ADDRESS_DIGITS)
                : null;
        } catch (Exception noMaster) {
            return null;
        }
    }
}
