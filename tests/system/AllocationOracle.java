import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONArray;
import com.alibaba.fastjson.JSONObject;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragelyByCircle;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * For each line {me, members, queues, circle}, prints the places in `queues` of that member's share.
 * It sorts both lists first, as the client's RebalanceImpl does.
 */
public final class AllocationOracle {
    public static void main(String[] arguments) throws IOException {
        var lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            JSONObject given = JSON.parseObject(line);
            List<MessageQueue> queues = new ArrayList<>();
            for (Object each : given.getJSONArray("queues")) {
                JSONArray queue = (JSONArray) each;
                queues.add(new MessageQueue(queue.getString(0), queue.getString(2), queue.getIntValue(1)));
            }
            List<MessageQueue> sorted = new ArrayList<>(queues);
            List<String> members = given.getJSONArray("members").toJavaList(String.class);
            Collections.sort(sorted);
            Collections.sort(members);
            var strategy = given.getBooleanValue("circle")
                ? new AllocateMessageQueueAveragelyByCircle()
                : new AllocateMessageQueueAveragely();
            var share = strategy.allocate("group", given.getString("me"), sorted, members);
            System.out.println("share " + share.stream().map(queues::indexOf).toList());
        }
    }
}
