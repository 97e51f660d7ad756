import { signIn } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { notice } from "../ui/blocks.js";
import { field, form, input, submitButton } from "../ui/controls.js";
import { brand } from "../ui/shell.js";

export function signInPage(onSignedIn) {
  const failure = h("div", { role: "alert" });

  async function submit({ accessKey, secretKey }) {
    try {
      await signIn(accessKey.value.trim(), secretKey.value);
      onSignedIn();
    } catch (error) {
      fill(failure, notice("bad", "Not signed in", sentence(error.message)));
      secretKey.select();
    }
  }

  const secret = { type: "password", autocomplete: "current-password", required: true };
  return h(
    "main.alone",
    brand(),
    form(
      "card padded stack",
      submit,
      h("div", h("h1", "Sign in"), h("p.muted", "Use an account from the broker's ACL file.")),
      field("Access key", input("accessKey", { autocomplete: "username", required: true })),
      field("Secret key", input("secretKey", secret)),
      failure,
      submitButton("Sign in"),
    ),
    h("p.muted", "You stay signed in until this tab is closed."),
  );
}
