# Reads the prompt as base64 JSON from standard input. Prints the button that was pressed.
$ErrorActionPreference = 'Stop'
Add-Type -AssemblyName System.Windows.Forms
[string] $json = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String([Console]::In.ReadToEnd()))
[psobject] $prompt = ConvertFrom-Json $json
[Windows.Forms.Form] $form = New-Object Windows.Forms.Form -Property @{
    Text = $prompt.title; Width = 680; Height = 400; TopMost = $true; StartPosition = 'CenterScreen'; Tag = 'Deny'
}
[Windows.Forms.TextBox] $text = New-Object Windows.Forms.TextBox -Property @{
    Text = $prompt.body; Multiline = $true; ReadOnly = $true; ScrollBars = 'Vertical'; Dock = 'Fill'; TabStop = $false
}
[Windows.Forms.FlowLayoutPanel] $row = New-Object Windows.Forms.FlowLayoutPanel -Property @{
    Dock = 'Bottom'; Height = 44; FlowDirection = 'RightToLeft'
}
$form.Controls.AddRange(@($text, $row))
foreach ($label in $prompt.buttons) {
    [Windows.Forms.Button] $button = New-Object Windows.Forms.Button -Property @{
        Text = $label; AutoSize = $true; TabStop = ($label -eq 'Deny')
    }
    $button.Add_Click({ $form.Tag = $this.Text; $form.Close() })
    $row.Controls.Add($button)
    if ($label -eq 'Deny') { $form.AcceptButton = $button; $form.CancelButton = $button; $form.ActiveControl = $button }
}
[Windows.Forms.Timer] $timer = New-Object Windows.Forms.Timer -Property @{ Interval = 1000 * $prompt.seconds }
$timer.Add_Tick({ $form.Close() })
$timer.Start()
[void] $form.ShowDialog()
[Console]::Out.Write($form.Tag)
