import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.List;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.compression.Compressor;
import org.apache.rocketmq.common.compression.CompressorFactory;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.common.sysflag.MessageSysFlag;
import org.apache.rocketmq.remoting.protocol.route.TopicRouteData;

/**
 * Answers lines of input with the Java client's own code. Bytes are in hex.
 *
 * <p>"route BYTES" has no answer. "key BYTES" gives the broker and queue of that route. "body BYTES
 * SYSFLAG" gives the body expanded, and a record that holds it compressed again. "default BYTES" gives
 * what the producer's getter of that setting returns.
 */
public class ProducerOracle {
    private static final HexFormat HEX = HexFormat.of();

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        List<MessageQueue> queues = null;
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ", -1);
            byte[] bytes = HEX.parseHex(words[1]);
            if (words[0].equals("route")) {
                TopicRouteData route = TopicRouteData.decode(bytes, TopicRouteData.class);
                queues = MQClientInstance.topicRouteData2TopicPublishInfo("t", route)
                        .getMessageQueueList();
            } else if (words[0].equals("key")) {
                String key = new String(bytes, StandardCharsets.UTF_8);
                MessageQueue queue = new SelectMessageQueueByHash().select(queues, null, key);
                System.out.println(queue.getBrokerName() + " " + queue.getQueueId());
            } else if (words[0].equals("default")) {
                System.out.println(defaultOf(new String(bytes, StandardCharsets.UTF_8)));
            } else {
                System.out.println(expandAndStore(bytes, Integer.parseInt(words[2])));
            }
        }
    }

    private static Object defaultOf(String setting) throws Exception {
        for (Method method : DefaultMQProducer.class.getMethods()) {
            if (method.getName().replaceFirst("^(get|is)", "").equalsIgnoreCase(setting)
                    && method.getParameterCount() == 0) {
                return method.invoke(new DefaultMQProducer());
            }
        }
        return "(none)";
    }

    private static String expandAndStore(byte[] compressed, int sysFlag) throws Exception {
        Compressor codec = CompressorFactory.getCompressor(MessageSysFlag.getCompressionType(sysFlag));
        byte[] body = codec.decompress(compressed);
        MessageExt message = new MessageExt();
        message.setTopic("t");
        message.setBody(codec.compress(body, 5));
        message.setBodyCRC(UtilAll.crc32(message.getBody()));
        message.setSysFlag(sysFlag);
        message.setBornHost(new InetSocketAddress("127.0.0.1", 1));
        message.setStoreHost(message.getBornHost());
        return HEX.formatHex(body) + " " + HEX.formatHex(MessageDecoder.encode(message, false));
    }
}
